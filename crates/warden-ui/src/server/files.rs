//! The page's HTML, CSS and scripts, which are compiled into the library.

use std::borrow::Cow;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use rust_embed::Embed;
use warden_report::SHARED_FILES;

/// Every file in this crate's `page` folder.
#[derive(Embed)]
#[folder = "page"]
struct PageFiles;

pub fn response(name: &str) -> Response {
    let Some(content) = find(name) else { return StatusCode::NOT_FOUND.into_response() };
    let subtype = match name.rsplit('.').next().unwrap_or_default() {
        "js" => "javascript",
        extension => extension,
    };
    ([(header::CONTENT_TYPE, format!("text/{subtype}; charset=utf-8"))], content).into_response()
}

fn find(name: &str) -> Option<Cow<'static, [u8]>> {
    match SHARED_FILES.iter().find(|(shared, _)| *shared == name) {
        Some((_, text)) => Some(text.as_bytes().into()),
        None => PageFiles::get(name).map(|file| file.data),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_script_that_the_page_imports_is_served_as_javascript() {
        let mut imports = 0;
        for name in PageFiles::iter() {
            let text = String::from_utf8(find(&name).unwrap().into_owned()).unwrap();
            for rest in text.split(" from \"./").skip(1) {
                let import = rest.split('"').next().unwrap();
                let response = response(import);
                assert_eq!(response.status(), StatusCode::OK, "{name} imports {import}");
                assert_eq!(response.headers()["content-type"], "text/javascript; charset=utf-8");
                imports += 1;
            }
        }
        assert!(imports > 0);
    }

    #[test]
    fn files_outside_the_page_are_not_served() {
        assert_eq!(response("../Cargo.toml").status(), StatusCode::NOT_FOUND);
    }
}
