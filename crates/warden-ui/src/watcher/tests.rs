//! The tests change real files and write a real access log, but scan without waiting for events.

use std::fs;

use tempfile::TempDir;
use warden_store::access_log::AccessLogWriter;

use super::*;

const NOTHING: [&str; 0] = [];

struct Project {
    watcher: Watcher,
    /// Has the folder `project`, which is the root.
    folder: TempDir,
    run: AccessLogWriter,
    runs: u64,
    edits: usize,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(folder.path()).unwrap().join("project");
        for name in ["app.py", "data.txt", "package/module.py", "build/a.txt", "../lib/a.txt"] {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), "old").unwrap();
        }
        fs::write(root.join(".gitignore"), "build/\nlocal*.py").unwrap();
        let watcher = Watcher::start(&root, Vec::new(), || ());
        Self { watcher, folder, run: AccessLogWriter::default(), runs: 0, edits: 0 }
    }

    fn running() -> Self {
        let mut project = Self::new();
        project.start_run();
        project
    }

    fn start_run(&mut self) {
        let log = self.folder.path().join("log");
        self.runs += 1;
        self.watcher.start_run(self.runs, &log).unwrap();
        self.run = AccessLogWriter::new(log);
    }

    fn path(&self, name: &str) -> PathBuf {
        dunce::canonicalize(self.folder.path()).unwrap().join("project").join(name)
    }

    /// Each version has another size, so that the clock's resolution does not matter.
    fn write(&mut self, name: &str) {
        self.edits += 1;
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), "edit".repeat(self.edits)).unwrap();
    }

    fn read(&mut self, name: &str) {
        self.run.read(&self.path(name));
    }

    fn list(&mut self, name: &str, by_project: bool) {
        self.run.listed(&self.path(name), by_project);
        // A folder's stamp has nothing but its times to show a change.
        std::thread::sleep(std::time::Duration::from_millis(20));
    }

    fn saved(&mut self) -> Vec<String> {
        names(&self.watcher.scan().saved)
    }

    fn finish_run(&mut self) -> Vec<String> {
        names(&self.watcher.finish_run(true).saved)
    }
}

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| names::file_name(path).to_owned()).collect()
}

#[test]
fn between_runs_every_save_counts_once() {
    let mut project = Project::new();
    for name in ["app.py", "data.txt", ".env", "deep/er/new.txt"] {
        project.write(name);
    }
    fs::remove_dir_all(project.path("package")).unwrap();
    assert_eq!(project.saved(), [".env", "app.py", "data.txt", "new.txt", "module.py"]);
    assert_eq!(project.saved(), NOTHING);
}

#[test]
fn editor_files_caches_environments_and_ignored_files_do_not_count() {
    let mut project = Project::running();
    project.list("", false);
    project.read(".pytest_cache/v/cache/lastfailed");
    project.finish_run();
    for name in [
        ".app.py.swp",
        "#app.py#",
        "app.py~",
        ".git/index",
        "__pycache__/app.pyc",
        ".pytest_cache/v/cache/lastfailed",
        "env/pyvenv.cfg",
        "build/app.py",
        "local.py",
    ] {
        project.write(name);
    }
    assert_eq!(project.saved(), NOTHING);
}

#[test]
fn a_file_that_was_read_counts_wherever_it_lies_and_whenever_it_is_saved() {
    for name in ["data.txt", "build/a.txt", "../lib/a.txt", "package/../data.txt", ".missing"] {
        let mut project = Project::running();
        project.read(name);
        project.write(name);
        assert_eq!(project.saved().len(), 1, "{name} during the run");
        project.write(name);
        assert_eq!(project.finish_run().len(), 1, "{name} at the end of the run");
        project.write(name);
        assert_eq!(project.saved().len(), 1, "{name} just after the run");
    }
}

#[test]
fn reading_bytecode_counts_as_reading_its_source() {
    let mut project = Project::running();
    project.write("../lib/late.py");
    project.read("../lib/__pycache__/late.cpython-314.pyc");
    project.finish_run();
    project.write("../lib/late.py");
    assert_eq!(project.saved(), ["late.py"]);
}

#[cfg(unix)]
#[test]
fn a_link_changes_with_its_target_unless_the_run_wrote_that() {
    let mut project = Project::new();
    std::os::unix::fs::symlink("../lib/a.txt", project.path("link.py")).unwrap();
    project.saved();
    project.write("../lib/a.txt");
    assert_eq!(project.saved(), ["link.py"]);
    project.start_run();
    project.run.wrote(&project.path("../lib/a.txt"));
    project.write("../lib/a.txt");
    assert_eq!(project.finish_run(), NOTHING);
}

#[test]
fn what_the_run_wrote_does_not_count() {
    let mut project = Project::running();
    project.read("data.txt");
    for name in ["app.py", "data.txt", "generated"] {
        project.run.touched(&project.path(name));
    }
    for name in ["app.py", "data.txt", "generated/code.py"] {
        project.write(name);
    }
    assert_eq!(project.finish_run(), NOTHING);
}

#[test]
fn making_a_folder_that_exists_does_not_hide_its_files() {
    let mut project = Project::running();
    project.run.touched(&project.path("package"));
    project.write("package/module.py");
    assert_eq!(project.saved(), ["module.py"]);
}

#[test]
fn a_file_that_changes_before_it_is_read_outdates_only_earlier_runs() {
    let mut project = Project::running();
    for _ in 0..3 {
        project.write("data.txt");
        project.read("data.txt");
        let findings = project.watcher.finish_run(true);
        assert_eq!(findings, Findings { outdates_earlier_runs: true, ..Findings::default() });
        project.start_run();
    }
}

#[test]
fn an_unread_file_counts_during_a_run_once_a_whole_run_has_left_it_alone() {
    let mut project = Project::running();
    project.write("out.log");
    assert_eq!(project.finish_run(), NOTHING);
    project.start_run();
    project.write("out.log");
    project.write("data.txt");
    assert_eq!(project.saved(), ["data.txt"]);
}

#[test]
fn an_unread_file_counts_once_in_a_first_run_that_has_started_a_subprocess() {
    for (changes_before_the_spawn, expected) in [(false, &["data.txt"][..]), (true, &[])] {
        let mut project = Project::running();
        if changes_before_the_spawn {
            project.write("data.txt");
            assert_eq!(project.saved(), NOTHING);
        }
        project.run.spawned(&[]);
        project.write("data.txt");
        assert_eq!(project.saved(), expected);
        project.write("data.txt");
        assert_eq!(project.saved(), NOTHING);
    }
}

#[test]
fn code_that_a_subprocess_rewrites_restarts_three_runs() {
    let mut project = Project::new();
    let mut restarts = Vec::new();
    for _ in 0..5 {
        project.start_run();
        project.run.spawned(&[]);
        project.write("app.py");
        restarts.push(project.finish_run().len());
    }
    assert_eq!(restarts, [1, 1, 1, 0, 0]);
}

#[test]
fn a_file_made_during_a_run_counts_only_if_it_outlasts_the_run_and_may_be_used() {
    let mut project = Project::running();
    project.read("data.txt");
    project.list("build", true);
    for name in ["kept.py", "temporary.py", "more.txt", "out.log", "build/case.json"] {
        project.write(name);
    }
    assert_eq!(project.saved(), NOTHING);
    fs::remove_file(project.path("temporary.py")).unwrap();
    assert_eq!(project.finish_run(), ["case.json", "kept.py", "more.txt"]);
}

#[test]
fn an_installed_package_and_an_ignored_module_that_was_looked_for_count() {
    let mut project = Project::running();
    project.list("../lib", false);
    project.list("", false);
    project.run.imported("site.local_settings");
    project.finish_run();
    project.write("../lib/editable.pth");
    project.write("local_settings.py");
    assert_eq!(project.saved(), ["editable.pth", "local_settings.py"]);
}

#[test]
fn a_file_that_a_whole_run_no_longer_reads_is_no_longer_watched() {
    let mut project = Project::running();
    project.read("../lib/a.txt");
    project.finish_run();
    project.start_run();
    project.finish_run();
    project.write("../lib/a.txt");
    assert_eq!(project.saved(), NOTHING);
}
