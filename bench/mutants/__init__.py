"""Test the judge on damaged conversions. qemu-arm, and not our emulator, says which ones differ."""
