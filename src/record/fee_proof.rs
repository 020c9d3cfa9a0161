//! The proofs of payment that a record can carry, and their encoding.

use integer_encoding::VarInt;

use super::{Cause, Refusal, codec::Reader};

const VERSION: u8 = 1;

/// A record's claim that its storage is paid for. The record's signature covers it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FeeProof {
    /// A single payment. It parses, but pays for nothing.
    Oneshot {
        /// The contract that was paid.
        pool_contract: String,
        /// Who paid.
        payer: String,
        /// The paying transaction.
        payment_txid: String,
        /// How much, which may be empty.
        paid_amount: String,
    },
    /// A lease. It parses, but pays for nothing.
    Lease {
        /// The contract that is paid.
        pool_contract: String,
        /// The lease's contract.
        lease_contract: String,
        /// The leased plan.
        plan_id: String,
    },
    /// The signer's address pays a contract at every block.
    Autopay {
        /// The contract that is paid.
        pool_contract: String,
    },
    /// No payment, for nodes that store for free.
    FreeLocal,
}

impl FeeProof {
    /// Reads a proof. Bytes that are not UTF-8 become U+FFFD; no contract has such a name.
    pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
        Cause::FeeProofRequired.unless(!bytes.is_empty(), "the record has none")?;
        Self::parse(bytes).ok_or_else(|| Cause::InvalidFeeProof.because("it is malformed"))
    }

    /// Writes the proof, with white space trimmed from its strings.
    pub fn encode(&self) -> Vec<u8> {
        let (mode, strings) = self.layout();
        let mut bytes = vec![VERSION, mode];
        for string in strings.iter().map(|string| string.trim()) {
            bytes.extend((string.len() as u64).encode_var_vec());
            bytes.extend(string.as_bytes());
        }
        bytes
    }

    /// Whether every string that the mode requires is there.
    pub fn is_complete(&self) -> bool {
        // Only ONESHOT has a fourth string, its amount, and that one is optional.
        let (_, strings) = self.layout();
        strings.iter().take(3).all(|string| !string.trim().is_empty())
    }

    /// The mode's number and its strings, in wire order.
    fn layout(&self) -> (u8, Vec<&str>) {
        match self {
            Self::Oneshot { pool_contract, payer, payment_txid, paid_amount } => {
                (1, vec![pool_contract, payer, payment_txid, paid_amount])
            }
            Self::Lease { pool_contract, lease_contract, plan_id } => {
                (2, vec![pool_contract, lease_contract, plan_id])
            }
            Self::Autopay { pool_contract } => (3, vec![pool_contract]),
            Self::FreeLocal => (4, vec![]),
        }
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let header = reader.array().ok()?;
        let mut string = || {
            let (length, prefix_length) = u64::decode_var(reader.0)?;
            reader.take(prefix_length).ok()?;
            let bytes = reader.take(length.try_into().ok()?).ok()?;
            Some(String::from_utf8_lossy(bytes).into_owned())
        };
        let proof = match header {
            [VERSION, 1] => Self::Oneshot {
                pool_contract: string()?,
                payer: string()?,
                payment_txid: string()?,
                paid_amount: string()?,
            },
            [VERSION, 2] => Self::Lease {
                pool_contract: string()?,
                lease_contract: string()?,
                plan_id: string()?,
            },
            [VERSION, 3] => Self::Autopay { pool_contract: string()? },
            [VERSION, 4] => Self::FreeLocal,
            _ => return None,
        };
        reader.is_empty().then_some(proof)
    }
}
