//! sealkv
