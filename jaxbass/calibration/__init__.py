"""`train`, the `Emulator` that it returns, and the answers that an emulator gives."""
