/// An input read as a script. Past its end it gives zeros, so every input is one.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, end: u8) -> u8 {
        self.byte() % end
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<'b, T>(&mut self, choices: &'b [T]) -> &'b T {
        &choices[usize::from(self.byte()) % choices.len()]
    }

    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.byte())
    }

    pub fn number(&mut self) -> usize {
        u16::from_le_bytes(self.array()).into()
    }

    /// Bytes after their [`number`](Self::number).
    pub fn field(&mut self) -> &'a [u8] {
        let length = self.number().min(self.0.len());
        self.0.split_off(..length).unwrap()
    }

    /// What [`field`](Self::field) reads as `bytes`.
    pub fn encode_field(bytes: &[u8]) -> Vec<u8> {
        [&u16::try_from(bytes.len()).unwrap().to_le_bytes(), bytes].concat()
    }
}
