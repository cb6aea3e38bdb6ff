//! Secret tokens. They guard a port against web pages, and where a client's user is unknown.

use std::io;

use subtle::ConstantTimeEq;

/// 128 random bits, as 32 hexadecimal digits.
pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Constant-time comparison, so that timing does not reveal the token.
pub fn tokens_match(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_matches() {
        assert!(tokens_match(b"abcd", b"abcd"));
        for wrong in ["", "abc", "abcde", "xbcd", "abcx"] {
            assert!(!tokens_match(wrong.as_bytes(), b"abcd"), "{wrong:?}");
        }
    }

    #[test]
    fn tokens_are_fresh_and_fit_in_a_url() {
        let token = random_token().unwrap();
        assert_eq!(token.len(), 32);
        assert!(token.bytes().all(|byte| byte.is_ascii_hexdigit()));
        assert_ne!(token, random_token().unwrap());
    }
}
