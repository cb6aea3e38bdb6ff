//! Wording that the advice and the terminal summary share.

/// Longer ids and names are cut, so that a piece of advice stays readable.
const MAX_NAME_CHARS: usize = 80;
/// A cut name keeps this much of its end, where parameters differ.
const KEPT_END_CHARS: usize = 20;

/// Such as `1 worker` or `2 workers`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats an estimate, with a decimal place only below 100 s.
pub fn estimate(seconds: f64) -> String {
    format!("{seconds:.*} s", usize::from(seconds < 99.95))
}

/// A node id or a fixture's name, without its middle if it is long.
pub fn shortened(name: &[u8]) -> String {
    let chars: Vec<_> = String::from_utf8_lossy(name).chars().collect();
    if chars.len() <= MAX_NAME_CHARS {
        return chars.into_iter().collect();
    }
    let start = &chars[..MAX_NAME_CHARS - KEPT_END_CHARS - 3];
    start.iter().chain(&['.'; 3]).chain(&chars[chars.len() - KEPT_END_CHARS..]).collect()
}
