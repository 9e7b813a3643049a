"""What the kernel is told to try. A wrong hint can lose a proof, but never give one."""
