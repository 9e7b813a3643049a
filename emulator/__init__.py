"""What a function does: proofs, runs on unicorn, verdicts and witnesses."""
