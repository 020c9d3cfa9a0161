//! Which addresses count as one caller, for limits and bans.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    num::NonZeroUsize,
};

use lru::LruCache;

/// How many address groups a ban or a rate limit is remembered for.
const REMEMBERED_GROUPS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// One IPv4 address, or one IPv6 /64, since a single host can choose any address in its /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AddressGroup(IpAddr);

impl AddressGroup {
    pub fn of(address: SocketAddr) -> Self {
        match address.ip().to_canonical() {
            IpAddr::V6(ip) if !ip.is_loopback() => {
                Self(Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into())
            }
            ip => Self(ip),
        }
    }

    /// Loopback stands for every program on this machine, so most limits do not apply to it.
    pub fn is_loopback(self) -> bool {
        self.0.is_loopback()
    }

    /// An empty table of bounded size, which forgets the group that was used longest ago.
    pub fn table<T>() -> LruCache<Self, T> {
        LruCache::sparse(REMEMBERED_GROUPS)
    }
}
