//! WebGPU's rules, as functions of plain facts about a buffer.
//!
//! A check returns a [`Span`] or a [`Shape`], which only this module can construct. A range that a
//! user names becomes an address only by way of a `Span`.

mod declared;
mod rules;
mod span;
mod views;

pub(crate) use declared::Access;
pub(crate) use rules::*;
pub(crate) use span::{Request, Span};
pub(crate) use views::Views;

pub(crate) use crate::flags::{BufferUsages, MapMode, MapState};
