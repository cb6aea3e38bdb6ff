use std::path::Path;

use warden_core::record::{Outcome, Sample};
use warden_store::history::{BackgroundHistory, Error, History, Results, Store};

fn sample(seconds: f32) -> Sample {
    Sample { outcome: Outcome::Passed, seconds }
}

fn save(path: &Path, ids: impl IntoIterator<Item = impl Into<Vec<u8>>>, seconds: f32) {
    let tests = ids.into_iter().map(|id| (id.into(), sample(seconds))).collect();
    Store::open(path).unwrap().save(Results { tests, ..Results::default() }).unwrap();
}

fn load(path: &Path) -> Result<History, Error> {
    Store::open(path)?.load()
}

#[test]
fn a_peak_is_the_largest_of_the_last_five() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    let after_saving = |mebibytes: u64| {
        let peaks = vec![(b"test".to_vec(), mebibytes << 20)];
        Store::open(&path).unwrap().save(Results { peaks, ..Results::default() }).unwrap();
        load(&path).unwrap().peak(b"test").map_or(0, |bytes| bytes >> 20)
    };
    assert_eq!([90, 40, 0, 0, 0, 0, 0].map(after_saving), [90, 90, 90, 90, 90, 40, 0]);
}

#[test]
fn the_last_twenty_results_are_kept_newest_first_for_any_id() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    let long = |last: u8| [vec![b'x'; 200_000], vec![last]].concat();
    let ids = [b"nul\0\xed\xa0\x80".to_vec(), long(1)];
    for run in 0..25_u8 {
        save(&path, ids.clone(), run.into());
    }
    let history = load(&path).unwrap();
    let expected: Vec<_> = (5..25_u8).rev().map(|run| sample(run.into())).collect();
    assert_eq!(history.test(&ids[0]), expected);
    assert_eq!(history.test(&ids[1]), expected);
    assert_eq!(history.test(&long(2)), []);
}

#[test]
fn runs_at_once_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| save(&path, ["test"], 1.0));
        }
    });
    assert_eq!(load(&path).unwrap().test(b"test").len(), 8);
}

#[test]
fn ids_that_never_return_make_way_for_new_ones() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    for run in 0..3 {
        save(&path, (0..50_000).map(|test| format!("{run}-{test}")), 1.0);
    }
    let history = load(&path).unwrap();
    assert_eq!(["0-7", "1-7", "2-7"].map(|id| history.test(id.as_bytes()).len()), [0, 1, 1]);
}

#[test]
fn a_file_of_version_1_opens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    let file = rusqlite::Connection::open(&path).unwrap();
    file.execute_batch(include_str!("history-v1.sql")).unwrap();
    save(&path, ["a.py::test"], 3.0);
    let history = load(&path).unwrap();
    let failed = Sample { outcome: Outcome::Failed, seconds: 2.0 };
    assert_eq!(history.test(b"a.py::test"), [sample(3.0), failed, sample(1.0)]);
    assert_eq!(history.fixture("db@a.py"), [sample(0.5)]);

    file.pragma_update(None, "user_version", 2).unwrap();
    assert!(matches!(load(&path), Err(Error::Newer(2))));
}

/// One run's use of the history. Returns the samples that it found, and its warnings.
fn run_with(path: &Path) -> (usize, Vec<String>) {
    let mut background = BackgroundHistory::start_loading(path.to_owned());
    let (history, warning) = background.finish_loading();
    let tests = vec![(b"t".to_vec(), sample(1.0))];
    background.start_saving(Results { tests, ..Results::default() });
    (history.test(b"t").len(), warning.into_iter().chain(background.finish_saving()).collect())
}

#[test]
fn a_missing_table_is_made_again_and_the_others_are_kept() {
    let damages = [("DROP TABLE tests", 0), ("DROP TABLE fixtures", 1), ("DELETE FROM runs", 1)];
    for (damage, kept) in damages {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history");
        run_with(&path);
        rusqlite::Connection::open(&path).unwrap().execute_batch(damage).unwrap();
        assert_eq!(run_with(&path), (kept, vec![]), "{damage}");
        assert_eq!(run_with(&path), (kept + 1, vec![]), "{damage}");
    }
}

#[test]
fn a_table_of_another_shape_is_left_alone_with_one_warning() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    run_with(&path);
    let damage = "ALTER TABLE tests RENAME COLUMN samples TO other";
    rusqlite::Connection::open(&path).unwrap().execute_batch(damage).unwrap();
    assert!(run_with(&path).1[0].contains("is left alone"));
    assert_eq!(run_with(&path), (1, vec![]));
}

#[test]
fn a_damaged_fallback_is_named_once_and_set_aside() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name);
    let junk = "no database ".repeat(100);
    std::fs::write(file("history.sqlite3"), &junk).unwrap();
    std::fs::write(file("history.warden.sqlite3"), &junk).unwrap();
    let (_, warnings) = run_with(&file("history.sqlite3"));
    assert!(warnings[0].contains("history.warden.sqlite3 is damaged"), "{warnings:?}");
    assert_eq!(run_with(&file("history.sqlite3")), (1, vec![]));
    assert_eq!(std::fs::read_to_string(file("history.warden.damaged")).unwrap(), junk);
}
