//! Line numbers.

use ruff_text_size::TextSize;

/// The offsets at which the second and later lines of a text begin.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at + 1).collect())
    }

    pub fn at(&self, offset: TextSize) -> u32 {
        self.0.partition_point(|&start| start <= offset.to_usize()) as u32 + 1
    }
}
