//! A project's way to the nodes and back, on real folders and without a transport.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::files::disk::MAX_BYTES;
use crate::files::name::Name;
use crate::missing::faults::Missing;
use crate::missing::lookups::Lookups;
use crate::returning::outputs::Outputs;
use crate::returning::returns::{Outcome, Returns};
use crate::wire::{Lookup, Output};
use crate::{LookupLog, PackError, Project, ProjectCopy, Selection};

fn write(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

fn shell(folder: &Path, script: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).stdout(Stdio::null());
    assert!(command.status().unwrap().success());
}

/// A packed project with two nodes.
struct Run {
    temp: TempDir,
    project: Project,
    archive: Vec<u8>,
    nodes: Vec<Outputs>,
    returns: Returns,
}

impl Run {
    /// The script fills the rootdir.
    fn new(script: &str, include: &[&str], exclude: &[&str]) -> Self {
        let temp = TempDir::new().unwrap();
        let root = temp.path().join("root");
        fs::create_dir(&root).unwrap();
        shell(&root, script);
        let owned = |patterns: &[&str]| patterns.iter().map(ToString::to_string).collect();
        let selection =
            Selection { include: owned(include), exclude: owned(exclude), ..Selection::default() };
        let (project, archive) = Project::pack(&root, selection).unwrap();
        let unpack =
            |name| Outputs::new(ProjectCopy::unpack(&archive, &temp.path().join(name)).unwrap());
        let nodes = ["0", "1"].map(unpack).into();
        Self { returns: Returns::new(temp.path().into()), temp, project, archive, nodes }
    }

    fn local(&self, path: &str) -> PathBuf {
        self.project.root.join(path)
    }

    fn on_node(&self, node: usize, script: &str) {
        shell(&self.temp.path().join(node.to_string()), script);
    }

    fn reads(&self) -> Vec<String> {
        let reads = self.nodes[0].placeholders.lock().unwrap().take_reads();
        let name =
            |read| if let Lookup::Withheld(name) = read { name.to_string() } else { panic!() };
        let mut names: Vec<_> = reads.into_iter().map(name).collect();
        names.sort();
        names
    }

    fn settle(&mut self, node: usize) {
        for _ in 0..2 {
            self.nodes[node].send_settled(&mut |output| self.returns.receive(node, output));
        }
    }

    fn finish(&mut self, nodes: &[usize]) -> Outcome {
        for &node in nodes {
            self.nodes[node].send_rest(&mut |output| self.returns.receive(node, output));
        }
        self.returns.finish(&self.project, false)
    }

    fn set_aside(&self, path: &str) -> String {
        let folder = fs::read_dir(self.local(".pytest_warden")).unwrap().next().unwrap().unwrap();
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        read(folder.path().join(path))
    }
}

#[test]
fn ignored_contents_are_sent_only_when_included() {
    let script = "printf '.env\ndata\n' >.gitignore; echo SECRET >.env; ln -s .env alias
        mkdir data .git big; echo wanted >data/a; echo SECRET >data/b; echo SECRET >.git/config
        echo SECRET >big/file";
    let run = Run::new(script, &["./data/a"], &["big/"]);
    assert!(!run.archive.windows(6).any(|bytes| bytes == b"SECRET"));
    run.on_node(
        0,
        "grep wanted data/a; test -s .env; test -s data/b; test -L alias; test ! -e big",
    );
    assert_eq!(run.reads(), [""; 0]);
}

#[test]
fn links_lead_to_the_same_files_on_a_node() {
    let script = "mkdir -p a/b ../shared; echo in >a/file; echo out >../shared/file
        ln -s \"$PWD/a/file\" a/b/absolute; ln -s ../shared outside; ln -s .. a/b/parent
        ln -s \"$PWD/a\" ../shared/back; ln -s nowhere dangling; ln -s .. above; ln -s . own";
    let run = Run::new(script, &[], &[]);
    shell(run.temp.path(), "rm -r root shared");
    run.on_node(0, "grep in a/b/absolute; grep out outside/file; grep in outside/back/file");
    run.on_node(0, "grep in own/a/b/parent/file; test -L dangling; test -L above");
}

#[test]
fn a_read_of_a_placeholder_is_noticed_and_a_write_is_not() {
    // With 1100 other files, the deeper ones are watched through their folder.
    for others in [0, 1100] {
        let script = format!(
            "echo '*' >.gitignore; for n in $(seq {others}); do echo >$n; done; mkdir d; cd d
            for name in read moved added added-read new replaced; do echo old >$name; done"
        );
        let mut run = Run::new(&script, &[], &[]);
        run.on_node(
            0,
            "cd d; ls -l; cat read; mv moved other; echo more >>added; echo more >>added-read
            cat added-read; echo fresh >new; cat new; echo x >x; mv x replaced; cat replaced",
        );
        run.settle(0);
        run.finish(&[0]);
        assert_eq!(run.reads(), ["d/added-read", "d/moved", "d/read"]);
        let texts =
            ["read", "added", "new", "replaced"].map(|name| read(run.local("d").join(name)));
        assert_eq!(texts, ["old\n", "old\nmore\n", "fresh\n", "x\n"]);
        assert!(!run.local("d/other").exists());
    }
}

#[test]
fn a_worker_logs_paths_as_the_controller_names_them() {
    let run = Run::new("echo secret >.gitignore; echo x | tee secret >sent", &[], &[]);
    let (mirror, file) = (run.temp.path().to_owned(), run.temp.path().join("log"));
    File::create(&file).unwrap();
    let mut lookups = Lookups::new(run.nodes[0].placeholders.clone(), &file).unwrap();
    let mut log = LookupLog::new(file, mirror.clone(), mirror.join("0"));
    for name in ["sent", "secret", "secret", ".", "..", "../data", "/proc/none", "/none", "a\0b"] {
        let path = mirror.join("0").join(name).into_os_string().into_encoded_bytes();
        log.need_contents(&path);
        log.need_path(&path);
    }
    let path = |path: &str| Lookup::Path(path.into());
    let secret = Lookup::Withheld(Name("secret".into()));
    assert_eq!(lookups.take(), [secret, path("/"), path("/data"), path("/none")]);
}

#[test]
fn only_what_a_local_run_would_have_found_is_missing() {
    let script = "mkdir env; touch sent left-out env/pyvenv.cfg ../data ../unwanted";
    let run = Run::new(script, &[], &["left-out", "unwanted", "ipdb"]);
    let mut missing =
        Missing { modules: ["numpy", "ipdb"].map(String::from).into(), ..Missing::default() };
    let paths = ["sent", "left-out", "nowhere", "env/pyvenv.cfg"].map(|path| run.local(path));
    for path in paths.into_iter().chain(["data", "unwanted"].map(|name| run.temp.path().join(name)))
    {
        missing.lookups.insert(Lookup::Path(path.into_os_string().into_encoded_bytes()));
    }
    missing.lookups.extend(["numpy", "ipdb", "winreg"].map(|name| Lookup::Module(name.into())));
    let faults =
        missing.faults(&run.project).concat().replace(run.temp.path().to_str().unwrap(), "");
    let named: Vec<_> = faults.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert_eq!(named, ["/data", "/root/env/pyvenv.cfg", "the module numpy"]);
}

#[test]
fn written_files_come_back_and_temporary_ones_do_not() {
    let mut run = Run::new("echo old | tee changed removed >restored", &[], &["scratch"]);
    run.on_node(0, "echo new | tee changed restored scratch >temporary; rm removed");
    run.settle(0);
    run.on_node(0, "rm temporary; echo old >restored; mkdir -p a/b; seq 400000 >a/b/long");
    run.on_node(1, "touch changed empty; chmod 700 empty; mkdir .git; echo >.git/config");
    let outcome = run.finish(&[0, 1]);
    assert_eq!((outcome.warning, outcome.fault), (None, None));
    assert_eq!(outcome.notice.unwrap(), "tests on nodes have overwritten changed");
    shell(
        &run.project.root,
        "grep new changed; grep old removed; grep old restored; test -x empty",
    );
    shell(&run.project.root, "seq 400000 | cmp - a/b/long; test $(ls -A | wc -l) = 5");
}

#[test]
fn no_version_of_a_file_is_lost() {
    let mut run =
        Run::new("echo old >edited; mkdir ../elsewhere; ln -s ../elsewhere out", &[], &[]);
    run.on_node(0, "echo zero | tee both edited made out/file; echo same >same");
    run.on_node(1, "echo one >both; echo same >same");
    write(run.local("edited"), "mine");
    write(run.local("made"), "mine");
    let warning = run.finish(&[1, 0]).warning.unwrap();
    let local = ["both", "edited", "made", "same"].map(|path| read(run.local(path)));
    assert_eq!(local, ["zero\n", "mine", "mine", "same\n"]);
    let aside = ["node-1/both", "node-0/edited", "node-0/made", "node-0/out/file"];
    assert_eq!(aside.map(|path| run.set_aside(path)), ["one\n", "zero\n", "zero\n", "zero\n"]);
    assert!(aside.iter().all(|path| warning.contains(path)) && !warning.contains("same"));
    assert!(!run.local("out/file").exists());
}

#[test]
fn nothing_that_was_made_from_a_placeholder_enters_the_project() {
    let mut run = Run::new("echo data >.gitignore; echo precious >data", &[], &[]);
    run.on_node(0, "cat data >cache; tr '\\0' x <cache >data");
    run.nodes[0].send_rest(&mut |output| run.returns.receive(0, output));
    run.returns.finish(&run.project, true);
    assert_eq!(read(run.local("data")), "precious\n");
    assert_eq!(run.set_aside("node-0/data"), "xxxxxxxxx");
    assert!(!run.local("cache").exists());
}

#[test]
fn a_lost_node_adds_files_and_replaces_none() {
    let mut run = Run::new("echo old >source", &[], &[]);
    run.on_node(0, "echo lost | tee source new both");
    run.settle(0);
    let name = Name::of(Path::new("half"));
    run.returns.receive(0, Output::Begin { name, mode: 0o600, is_appended: false });
    run.on_node(1, "echo finished >both");
    run.finish(&[1]);
    let local = ["source", "new", "both"].map(|path| read(run.local(path)));
    assert_eq!(local, ["old\n", "lost\n", "finished\n"]);
    assert_eq!(run.set_aside("node-0/source"), "lost\n");
    assert!(!run.local("half").exists());
}

#[test]
fn no_file_is_written_outside_the_rootdir_or_into_a_repository() {
    let mut run = Run::new("mkdir .git", &[], &[]);
    symlink(run.temp.path().join("target"), run.local("dangling")).unwrap();
    symlink(".git", run.local("alias")).unwrap();
    let absolute = run.temp.path().join("target").display().to_string();
    for name in
        ["../target", "a/../../target", &absolute, "", ".git/target", "alias/target", "dangling"]
    {
        let name = Name(name.into());
        run.returns.receive(0, Output::Begin { name, mode: 0o600, is_appended: true });
        run.returns.receive(0, Output::End);
    }
    assert_eq!(run.finish(&[0]).fault.unwrap().matches("no file may come back").count(), 5);
    assert!(!run.temp.path().join("target").exists() && !run.local(".git/target").exists());
}

#[test]
fn a_file_over_the_limit_is_named_in_either_direction() {
    let mut run = Run::new("", &[], &[]);
    let huge =
        |folder: &Path| File::create(folder.join("huge")).unwrap().set_len(MAX_BYTES + 1).unwrap();
    let copy = run.temp.path().join("0");
    huge(&copy);
    File::create(copy.join("small")).unwrap().write_all(b"x").unwrap();
    assert!(run.finish(&[0]).fault.unwrap().contains("huge: a node returns up to 512 MiB"));
    assert_eq!(read(run.local("small")), "x");
    let packed = Project::pack(&copy, Selection::default());
    assert!(matches!(packed, Err(PackError::TooLarge(path)) if path.ends_with("huge")));
}
