//! Bit-vector expressions, and a solver for them.
//!
//! An [`Expr`] is concolic: it has a value under the present inputs, and a formula if it depends on them. The
//! [`Solver`] is a stack of layers: independence slicing, a cache, enumeration of small variables, and then Z3.

mod build;
mod expr;
mod program;
mod solver;
mod z3;

pub use expr::{Expr, Model, Op, Variable, live_nodes};
pub use program::Program;
pub use solver::{Constraint, Solver};
pub use z3::{Answer, SolverError, Z3};
