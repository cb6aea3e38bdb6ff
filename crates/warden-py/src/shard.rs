//! Bindings for dividing a suite into shards, and for verifying their results.

use pyo3::prelude::*;
use warden_core::shard::{self, ShardSummary, Timings};

use crate::arguments::SuiteArgument;

#[pyfunction]
pub fn shards(suite: SuiteArgument, timings: Timings, count: usize) -> PyResult<Vec<Vec<usize>>> {
    Ok(shard::shards(&suite.try_into()?, &timings, count))
}

/// Python's form of [`ShardSummary`].
#[derive(FromPyObject)]
pub struct AccountArgument {
    file: String,
    shard: (usize, usize),
    hash_seed: String,
    timings: String,
    collected: Vec<(String, u32)>,
    ran: Vec<String>,
    is_complete: bool,
}

#[pyfunction]
pub fn shard_faults(accounts: Vec<AccountArgument>) -> Vec<String> {
    let account = |given: AccountArgument| ShardSummary {
        file: given.file,
        shard: given.shard.0,
        of: given.shard.1,
        hash_seed: given.hash_seed,
        timings: given.timings,
        collected: given.collected,
        ran: given.ran,
        is_complete: given.is_complete,
    };
    shard::faults(&accounts.into_iter().map(account).collect::<Vec<_>>())
}
