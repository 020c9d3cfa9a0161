//! Why a chain node is of no use.

/// What keeps a chain node from being asked or believed. Its text names no secret, so anyone may be
/// shown it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChainProblem {
    /// It gave no usable answer.
    #[error("the chain node cannot be reached, and the log says why")]
    Unreachable,
    /// It does not know the user, or not with this password.
    #[error("the chain node refuses the RPC user or its password")]
    WrongLogin,
    /// The user may not make a call that is needed.
    #[error("the RPC user lacks the rights: use the chain node's rpcuser, not its rpclimituser")]
    LacksRights,
    /// It has not caught up with its peers.
    #[error("the chain node is still syncing")]
    Syncing,
    /// It shows a lower height than it did before.
    #[error("the chain node's height has fallen")]
    HeightFell,
}
