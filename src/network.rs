//! The networks that a node can belong to.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// A set of nodes that talk to each other.
///
/// A record's signature does not name its network, so use separate keys for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Network {
    /// Nodes of your own, with free writes by default.
    #[default]
    Local,
    /// The test network, with AUTOPAY fees by default.
    Testnet,
    /// The main network, closed by default and never free.
    Mainnet,
}

impl Network {
    /// The number that opens every frame.
    pub fn magic(self) -> u32 {
        match self {
            Self::Local => 0x4c41_4553,
            Self::Testnet => 0xae18_2817,
            Self::Mainnet => 0xae08_2916,
        }
    }

    pub(crate) fn address_prefix(self) -> bech32::Hrp {
        match self {
            Self::Local => bech32::hrp::BCRT,
            Self::Testnet => bech32::hrp::TB,
            Self::Mainnet => bech32::hrp::BC,
        }
    }
}
