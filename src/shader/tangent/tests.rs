//! Holds the rules against differences.
