//! An event-sourced autoscaler.
