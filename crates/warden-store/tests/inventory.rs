//! Which differences between two checkouts keep their shards from merging.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use warden_core::shard::files::{FileUse, ShardFiles};
use warden_store::access_log::{AccessLogReader, AccessLogWriter};
use warden_store::inventory::Inventory;

/// A machine with a rootdir, `project`. Names are relative to the rootdir.
struct Machine(TempDir);

/// What a shard does while it runs.
#[derive(Clone, Copy)]
enum Step {
    Read(&'static str),
    Write(&'static str, &'static str),
    /// A write by a child process or an editor.
    Unobserved(&'static str, &'static str),
    ImportFrom(&'static str),
    MakeFolder(&'static str),
}
use Step::{ImportFrom, MakeFolder, Read, Unobserved, Write};

const SITE: Step = ImportFrom(".venv/site-packages");
const NONE: [&str; 0] = [];

impl Machine {
    fn new(files: &[(&str, &str)]) -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.write("test_it.py", "", SystemTime::UNIX_EPOCH);
        machine.with(files)
    }

    fn with(self, files: &[(&str, &str)]) -> Self {
        for (name, text) in files {
            self.write(name, text, SystemTime::now() - Duration::from_mins(1));
        }
        self
    }

    fn committed(self) -> Self {
        for args in [&["init", "-q"][..], &["add", "."]] {
            let status = Command::new("git").args(args).current_dir(self.path("")).status();
            assert!(status.unwrap().success());
        }
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    fn write(&self, name: &str, text: &str, time: SystemTime) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    }

    fn run(&self, steps: &[Step]) -> ShardFiles {
        let inventory = Inventory::take(&self.path(""), &["job-*".into()]).unwrap();
        let run_folder = TempDir::new().unwrap();
        let file = run_folder.path().join("log");
        let mut reader = AccessLogReader::create(&file).unwrap();
        let mut log = AccessLogWriter::new(file);
        for &step in steps {
            match step {
                Read(name) => log.read(&self.path(name)),
                ImportFrom(name) => log.import_folder(&self.path(name)),
                MakeFolder(name) => log.touched(&self.path(name)),
                Write(name, text) | Unobserved(name, text) => {
                    if matches!(step, Write(..)) {
                        log.wrote(&self.path(name));
                    }
                    self.write(name, text, SystemTime::now());
                }
            }
        }
        inventory.finish(&mut reader, &[self.path("venv")])
    }
}

fn differences(a: &ShardFiles, b: &ShardFiles) -> Vec<String> {
    let outputs = ["junit.xml".to_owned()];
    let usage = FileUse::new([a, b].into_iter(), &outputs);
    assert_eq!(usage.differences(a, b), usage.differences(b, a));
    usage.differences(a, b).into_iter().cloned().collect()
}

/// The differences when `name` has other contents on each machine, and only one shard reads it.
fn with_two_versions(name: &'static str, others: &[(&str, &str)], both: &[Step]) -> Vec<String> {
    let machine = |text| Machine::new(others).with(&[(name, text)]);
    differences(&machine("1").run(&[both, &[Read(name)]].concat()), &machine("2").run(both))
}

#[test]
fn code_and_data_count_with_or_without_git_although_no_shard_was_seen_to_read_them() {
    for (a_has_git, b_has_git) in [(false, false), (true, false), (true, true)] {
        let run = |text, has_git| {
            let machine = Machine::new(&[("src/app.py", text), ("data/a.bin", text)]);
            if has_git { machine.committed() } else { machine }.run(&[])
        };
        let found = differences(&run("1", a_has_git), &run("2", b_has_git));
        assert_eq!(found, ["data/a.bin", "src/app.py"]);
    }
}

#[test]
fn a_copy_without_git_or_documents_equals_its_checkout() {
    let code = [("app.py", "1"), (".github/release.py", "1"), ("build/make.py", "1")];
    let checkout = Machine::new(&code).with(&[("README.md", "")]).committed();
    assert_eq!(differences(&checkout.run(&[]), &Machine::new(&code).run(&[])), NONE);
}

#[test]
fn line_endings_count_only_in_binary_files() {
    let long = "x".repeat(64 * 1024 - 1);
    let run = |end: &str, lone| {
        let (text, binary) = (format!("{long}{end}a{end}"), format!("\0{end}"));
        Machine::new(&[("a.py", &text), ("b.bin", &binary), ("c.txt", lone)]).run(&[])
    };
    assert_eq!(differences(&run("\n", "ab"), &run("\r\n", "a\rb")), ["b.bin", "c.txt"]);
}

#[test]
fn a_file_that_one_shard_lacks_counts_if_it_is_source_read_or_tracked() {
    let files = [("new.py", ""), ("read.json", ""), ("other.txt", "")];
    let (full, bare) = (Machine::new(&files), Machine::new(&[]));
    assert_eq!(
        differences(&full.run(&[Read("read.json")]), &bare.run(&[])),
        ["new.py", "read.json"]
    );
    let found = differences(&full.committed().run(&[]), &bare.committed().run(&[]));
    assert_eq!(found, ["new.py", "other.txt", "read.json"]);
}

#[test]
fn what_runs_generate_does_not_count_in_any_round() {
    let machine = Machine::new(&[("tracked.db", "0")]);
    let run = |text| {
        machine.run(&[
            Read("tracked.db"),
            Write("tracked.db", text),
            Write("made.py", text),
            Unobserved("stub_pb2.py", text),
            Read("stub_pb2.py"),
            Unobserved("out/screenshot.png", text),
        ])
    };
    let (first, second, third) = (run("1"), run("22"), run("333"));
    assert_eq!(differences(&first, &second), NONE);
    assert_eq!(differences(&second, &third), NONE);
}

#[test]
fn what_jobs_and_tools_leave_does_not_count() {
    let left = [
        "pip.log",
        "junit.xml",
        ".coverage",
        "job-env.py",
        "ext.so",
        "ignored/a.py",
        "build/a.py",
        "app.egg-info/PKG-INFO",
        "env/pyvenv.cfg",
        "env/bin/a.py",
        "node_modules/a/b.py",
    ];
    let run = |text| {
        Machine::new(&left.map(|name| (name, text))).with(&[(".gitignore", "ignored/")]).run(&[])
    };
    assert_eq!(differences(&run("1"), &run("2")), NONE);
    let untracked = |text, steps| Machine::new(&[]).committed().with(&[("a.txt", text)]).run(steps);
    assert_eq!(differences(&untracked("1", &[]), &untracked("2", &[])), NONE);
    assert_eq!(differences(&untracked("1", &[Read("a.txt")]), &untracked("2", &[])), ["a.txt"]);
}

#[test]
fn an_edit_during_a_shard_is_not_taken_for_a_generated_file() {
    let machine = Machine::new(&[("late.py", "1"), ("data.json", "1")]);
    let first =
        machine.run(&[Read("data.json"), Unobserved("data.json", "2"), Unobserved("late.py", "2")]);
    assert_eq!(differences(&first, &machine.run(&[])), ["data.json", "late.py"]);
}

#[test]
fn ignored_and_outside_files_count_when_both_shards_read_them() {
    let names = ["../shared/a.json", "ignored/b.py"];
    let run = |text| {
        let machine = Machine::new(&names.map(|name| (name, text)));
        machine.with(&[(".gitignore", "ignored/")]).run(&names.map(Read))
    };
    assert_eq!(differences(&run("1"), &run("2")), names);
}

#[test]
fn code_on_the_import_path_counts_although_only_one_shard_imports_it() {
    let found = with_two_versions(".venv/site-packages/app/late.py", &[], &[SITE]);
    assert_eq!(found, ["<sys.path>/app/late.py"]);
    assert_eq!(
        with_two_versions("../lib/app.py", &[], &[ImportFrom("../lib")]),
        ["<sys.path>/app.py"]
    );
}

#[test]
fn an_editable_installation_is_found_without_sys_path() {
    let run = |text, steps| {
        let machine = Machine::new(&[("../my lib/app/__init__.py", text)]);
        let url = format!("file://{}", machine.path("../my%20lib").display());
        let origin = serde_json::json!({"url": url, "dir_info": {"editable": true}}).to_string();
        let name = ".venv/site-packages/app-1.dist-info/direct_url.json";
        machine.with(&[(name, &origin)]).run(steps)
    };
    let first = run("1", &[SITE, Read("../my lib/app/__init__.py")]);
    assert_eq!(differences(&first, &run("2", &[SITE])), ["<sys.path>/app/__init__.py"]);
}

/// A machine with the distribution `app`, whose `RECORD` gives the module's text as its hash.
fn installed(version: &str, text: &str, metadata: (&str, &str)) -> Machine {
    let info = Path::new(".venv/site-packages").join(format!("app-{version}.dist-info"));
    let name = |file| info.join(file).display().to_string();
    Machine::new(&[
        (".venv/site-packages/app/__init__.py", text),
        (&name("RECORD"), &format!("app/__init__.py,{text},1\n")),
        (&name(metadata.0), metadata.1),
    ])
}

#[test]
fn a_library_counts_by_its_version_and_only_if_a_shard_uses_it() {
    let import = [SITE, Read(".venv/site-packages/app/__init__.py")];
    let (pure, native) = (("WHEEL", "Tag: py3-none-any"), ("WHEEL", "Tag: cp313-abi3-win_amd64"));
    let compare = |wheel, version, steps: &[Step]| {
        let first = installed("1", "a", wheel).run(steps);
        differences(&first, &installed(version, "b", wheel).run(&[SITE]))
    };
    assert_eq!(compare(native, "2", &import), ["<sys.path>/app"]);
    assert_eq!(compare(native, "2", &[SITE]), NONE);
    assert_eq!(compare(native, "1", &import), NONE);
    assert_eq!(compare(pure, "1", &import), ["<sys.path>/app/*.py"]);
}

#[test]
fn the_installed_project_counts_although_only_child_processes_import_it() {
    let run = |text| installed("1", text, ("direct_url.json", "{}")).run(&[SITE]);
    assert_eq!(differences(&run("1"), &run("2")), ["<sys.path>/app/__init__.py"]);
}

#[test]
fn modules_that_tests_make_in_temporary_folders_do_not_count() {
    let run = |text| {
        let steps =
            [Unobserved("../tmp/made.py", text), ImportFrom("../tmp"), Read("../tmp/made.py")];
        Machine::new(&[]).run(&steps)
    };
    assert_eq!(differences(&run("1"), &run("2")), NONE);
}

#[test]
fn a_folder_that_another_shard_has_made_for_a_while_does_not_count() {
    let maker = Machine::new(&[]).run(&[MakeFolder("scratch")]);
    assert_eq!(differences(&maker, &Machine::new(&[("scratch/a.py", "")]).run(&[])), NONE);
}

#[test]
fn a_tracked_file_counts_although_a_test_has_touched_it() {
    let run = |text| Machine::new(&[("app.py", text)]).committed().run(&[Write("app.py", text)]);
    assert_eq!(differences(&run("1"), &run("2")), ["app.py"]);
}

#[test]
fn the_scripts_and_hooks_of_an_environment_do_not_count() {
    let names = ["venv/bin/pytest", "venv/site-packages/__editable___app_finder.py"];
    let run = |text| {
        let machine = Machine::new(&names.map(|name| (name, text)));
        let steps = [ImportFrom("venv/site-packages"), Read(names[0]), Read(names[1])];
        machine.with(&[("venv/pyvenv.cfg", "")]).run(&steps)
    };
    assert_eq!(differences(&run("1"), &run("2")), NONE);
}

#[test]
#[cfg(unix)]
fn a_tracked_link_to_another_folder_is_a_difference() {
    let shards = ["v1", "v2"].map(|target| {
        let checkout = Machine::new(&[("v1/m.py", "1"), ("v2/m.py", "2")]);
        std::os::unix::fs::symlink(target, checkout.path("current")).unwrap();
        checkout.committed().run(&[])
    });
    assert_eq!(differences(&shards[0], &shards[1]), ["current"]);
}
