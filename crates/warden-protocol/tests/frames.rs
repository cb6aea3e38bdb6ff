use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_protocol::frame::{Damaged, Decoder, Marker, encode};

const MARKER: Marker = *b"\x9f\x01warden";

fn decode(stream: &[u8], piece: usize) -> (Vec<Vec<u8>>, Result<(), Damaged>) {
    let (mut decoder, mut bodies) = (Decoder::new(MARKER), Vec::new());
    for bytes in stream.chunks(piece) {
        decoder.feed(bytes);
        loop {
            match decoder.next_body() {
                Ok(Some(body)) => bodies.push(body.to_vec()),
                Ok(None) => break,
                Err(damaged) => return (bodies, Err(damaged)),
            }
        }
    }
    (bodies, Ok(()))
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..80)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn noise_between_frames_loses_nothing(parts in vec((bytes(), bytes()), 0..8), piece in 1..99_usize) {
        let mut stream = Vec::new();
        for (noise, body) in &parts {
            stream.extend(noise);
            encode(MARKER, body, &mut stream);
        }
        let bodies = parts.into_iter().map(|(_, body)| body).collect();
        prop_assert_eq!(decode(&stream, piece), (bodies, Ok(())));
    }

    #[test]
    fn noise_anywhere_never_yields_a_body_that_was_not_sent(
        bodies in vec(bytes(), 1..8),
        noise in bytes(),
        at: prop::sample::Index,
        piece in 1..99_usize,
    ) {
        let mut stream = Vec::new();
        for body in &bodies {
            encode(MARKER, body, &mut stream);
        }
        let at = at.index(stream.len());
        stream.splice(at..at, noise);
        prop_assert!(decode(&stream, piece).0.iter().all(|body| bodies.contains(body)));
    }
}
