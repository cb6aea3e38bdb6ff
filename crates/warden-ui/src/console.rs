//! The host's own lines in the terminal.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Prints a line for the user. Unlike `println!`, it does not panic if stdout is closed.
pub fn print(text: &str) {
    // A file's name or a plugin's category must not send escape sequences to the terminal.
    let _ = writeln!(io::stdout(), "warden: {}", text.replace(char::is_control, "?"));
}

/// Such as `app.py and 2 more`. `None` without a path.
pub fn name_files(paths: &[PathBuf], rootdir: &Path) -> Option<String> {
    let (first, others) = paths.split_first()?;
    let name = first.strip_prefix(rootdir).unwrap_or(first).display().to_string();
    let name = name.replace(char::is_control, "?");
    Some(if others.is_empty() { name } else { format!("{name} and {} more", others.len()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_named_by_the_first() {
        let name = |paths: &[&str]| {
            name_files(&paths.iter().map(PathBuf::from).collect::<Vec<_>>(), Path::new("/app"))
        };
        assert_eq!(name(&[]), None);
        assert_eq!(name(&["/app/a\x1b.py"]).unwrap(), "a?.py");
        assert_eq!(name(&["/lib/a.py", "b", "c"]).unwrap(), "/lib/a.py and 2 more");
    }
}
