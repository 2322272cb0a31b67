//! WebGPU's rules, as functions of plain facts about a buffer.
//!
//! A check returns a [`Span`] or a [`Shape`]. Only this module can construct those, and the planner
//! takes nothing else, so no call reaches Vulkan unchecked.

mod declared;
mod rules;
mod span;
mod views;

pub(crate) use declared::Access;
pub(crate) use rules::*;
pub(crate) use span::{Request, Span};
pub(crate) use views::Views;

pub(crate) use crate::flags::{BufferUsages, MapMode, MapState};
