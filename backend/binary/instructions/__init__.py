"""One instruction: from bytes to text, and from text to a row of the opcode table."""
