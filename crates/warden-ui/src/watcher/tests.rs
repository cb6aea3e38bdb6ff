//! The tests change real files but supply the events themselves, so they never wait for the OS.

use tempfile::TempDir;

use super::*;

const NOTHING: [&str; 0] = [];

struct Project {
    watcher: Watcher,
    folder: TempDir,
    is_running: bool,
}

impl Project {
    fn new(is_running: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("package")).unwrap();
        for name in ["app.py", "data.txt", "package/module.py"] {
            fs::write(folder.path().join(name), "old").unwrap();
        }
        fs::write(folder.path().join(".gitignore"), "build/").unwrap();
        let mut watcher = Watcher::start(folder.path(), drop).unwrap();
        watcher.last_run_ended -= LATE_EVENT_WINDOW;
        Self { watcher, folder, is_running }
    }

    fn write(&mut self, name: &str, content: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        self.watcher.record_events(vec![path], self.is_running);
    }

    fn saved(&mut self, written_by_run: &[&str]) -> Vec<String> {
        let root = self.folder.path();
        let written: Vec<_> = written_by_run.iter().map(|name| root.join(name)).collect();
        let written = written.iter().map(PathBuf::as_path).collect();
        let saved = self.watcher.take_saved(self.is_running, &written);
        let name = |path: &PathBuf| path.strip_prefix(root).unwrap().display().to_string();
        saved.iter().map(|path| name(path).replace('\\', "/")).collect()
    }
}

#[test]
fn between_runs_every_save_counts_once() {
    let mut project = Project::new(false);
    project.write("app.py", "old");
    project.write("data.txt", "new");
    project.write(".env", "new");
    assert_eq!(project.saved(&[]), [".env", "app.py", "data.txt"]);
    assert_eq!(project.saved(&[]), NOTHING);
}

#[test]
fn editor_files_caches_environments_and_ignored_files_do_not_count() {
    let mut project = Project::new(false);
    for name in [
        ".app.py.swp",
        "#app.py#",
        "app.py~",
        ".git/index",
        "__pycache__/app.pyc",
        "env/pyvenv.cfg",
        "build/app.py",
    ] {
        project.write(name, "new");
    }
    assert_eq!(project.saved(&[]), NOTHING);
}

#[test]
fn during_a_run_only_changed_code_counts() {
    let mut project = Project::new(true);
    project.write("app.py", "new");
    project.write("data.txt", "new");
    project.write("package/module.py", "old");
    assert_eq!(project.saved(&[]), ["app.py"]);
}

#[test]
fn code_that_the_run_wrote_does_not_count() {
    let mut project = Project::new(true);
    project.write("app.py", "new");
    assert_eq!(project.saved(&["app.py"]), NOTHING);
}

#[test]
fn code_created_during_a_run_counts_only_if_it_outlasts_the_run() {
    let mut project = Project::new(true);
    project.write("kept.py", "new");
    project.write("temporary.py", "new");
    assert_eq!(project.saved(&[]), NOTHING);
    fs::remove_file(project.folder.path().join("temporary.py")).unwrap();
    project.is_running = false;
    project.watcher.record_run_end();
    assert_eq!(project.saved(&[]), ["kept.py"]);
}

#[test]
fn removing_a_folder_reports_its_files() {
    let mut project = Project::new(false);
    let package = project.folder.path().join("package");
    fs::remove_dir_all(&package).unwrap();
    project.watcher.record_events(vec![package], false);
    assert_eq!(project.saved(&[]), ["package/module.py"]);
}
