//! Faults that the random tests have found, each as a small kernel.
