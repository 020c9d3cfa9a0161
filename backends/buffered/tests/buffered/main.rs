//! The conformance kit, and what is particular to the buffer.

mod conformance;
mod layers;
mod rig;
