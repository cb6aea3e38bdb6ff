//! Writes event logs, changes them as an editor or a kill would, and reads them back.

use std::fs;

use warden_protocol::Payload;
use warden_protocol::event::{Event, Output};
use warden_store::event_log::{Error, Reader, Writer};

fn outputs() -> [Output; 2] {
    let texts = [b"two\r\nlines".to_vec(), vec![0, 0xff]];
    texts.map(|text| Output { is_stderr: false, text: Payload(text) })
}

/// Writes a log of [`outputs`], applies `change` to its text, and reads the result.
fn round_trip(change: impl FnOnce(&str) -> String) -> Result<Vec<Output>, Error> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("events.jsonl");
    let mut writer = Writer::create(&path)?;
    for output in outputs() {
        writer.write(&output.into())?;
    }
    writer.flush()?;
    fs::write(&path, change(&fs::read_to_string(&path)?))?;

    let mut reader = Reader::open(&path)?;
    let mut read = Vec::new();
    while let Some(event) = reader.next_event()? {
        let Event::Output(output) = event else { panic!("{event:?} was never written") };
        read.push(output);
    }
    Ok(read)
}

#[test]
fn events_are_read_as_they_were_written() {
    assert_eq!(round_trip(str::to_owned).unwrap(), outputs());
}

#[test]
fn a_byte_order_mark_crlf_and_blank_lines_are_accepted() {
    let read = round_trip(|text| format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")));
    assert_eq!(read.unwrap(), outputs());
}

#[test]
fn a_cut_last_line_ends_the_log() {
    let read = round_trip(|text| text[..text.len() - 5].to_owned());
    assert_eq!(read.unwrap(), outputs()[..1]);
}

#[test]
fn a_damaged_line_is_named() {
    let read = round_trip(|text| text.replacen('\n', "\n{\n", 1));
    assert!(matches!(read, Err(Error::Damaged(2, _))), "{read:?}");
}

#[test]
fn a_newer_version_is_refused() {
    let read = round_trip(|text| text.replace("\"version\":1", "\"version\":2"));
    assert!(matches!(read, Err(Error::Newer(2))), "{read:?}");
}

#[test]
fn a_foreign_file_is_refused() {
    for text in ["", "<testsuites/>\n", "{\"format\":\"other\",\"version\":1}\n"] {
        let read = round_trip(|_| text.to_owned());
        assert!(matches!(read, Err(Error::Foreign)), "{text}: {read:?}");
    }
}
