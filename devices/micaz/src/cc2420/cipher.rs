//! AES-128 in the three modes of IEEE 802.15.4-2003, annex B.
//!
//! The chip lets firmware choose flag bytes and counters that no standard allows, so the modes are built here.

use aes::Aes128;
use aes::cipher::{BlockEncrypt, KeyInit};

pub const BLOCK_BYTES: usize = 16;
pub type Block = [u8; BLOCK_BYTES];

/// A key and a nonce, each with its most significant byte first.
pub struct Cipher {
    aes: Aes128,
    /// The flags, 13 bytes, and the first block's counter.
    nonce: Block,
}

impl Cipher {
    pub fn new(key: Block, nonce: Block) -> Self {
        Self { aes: Aes128::new(&key.into()), nonce }
    }

    pub fn encrypt(&self, block: Block) -> Block {
        let mut block = block.into();
        self.aes.encrypt_block(&mut block);
        block.into()
    }

    fn nonce_block(&self, flags: u8, ending: u16) -> Block {
        let mut block = self.nonce;
        block[0] = flags;
        block[BLOCK_BYTES - 2..].copy_from_slice(&ending.to_be_bytes());
        block
    }

    /// The datasheet's figure 26 shows how both flag bytes come from the nonce's.
    fn counter_block(&self, counter: u16) -> Block {
        self.encrypt(self.nonce_block(self.nonce[0] << 1 & 0xc0 | self.nonce[0] & 7, counter))
    }

    /// What CTR mode adds to the byte at `index` of a message.
    pub fn key_stream(&self, index: usize) -> u8 {
        let first = u16::from_be_bytes([self.nonce[BLOCK_BYTES - 2], self.nonce[BLOCK_BYTES - 1]]);
        self.counter_block(first.wrapping_add((index / BLOCK_BYTES) as u16))[index % BLOCK_BYTES]
    }

    /// Each part is padded to whole blocks.
    pub fn cbc_mac(&self, parts: &[&[u8]]) -> Block {
        let blocks = parts.iter().flat_map(|part| part.chunks(BLOCK_BYTES));
        blocks.fold([0; BLOCK_BYTES], |state, block| self.encrypt(xor(state, block)))
    }

    /// CCM's encrypted integrity code, of which the first `length` bytes count.
    pub fn ccm_code(&self, header: &[u8], message: &[u8], length: usize) -> Block {
        let flags = self.nonce[0] << 3 & 0xc0 | (length as u8 / 2 - 1) << 3 | self.nonce[0] & 7;
        let first = self.nonce_block(flags, message.len() as u16);
        let header = if header.is_empty() { Vec::new() } else { [&[0, header.len() as u8], header].concat() };
        xor(self.cbc_mac(&[&first, &header, message]), &self.counter_block(0))
    }
}

fn xor(mut block: Block, other: &[u8]) -> Block {
    block.iter_mut().zip(other).for_each(|(byte, other)| *byte ^= other);
    block
}
