"""What an emulator is asked: one sample, a batch, replicates, candidate recipes, or a pair of samples."""
