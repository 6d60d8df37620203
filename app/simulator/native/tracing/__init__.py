"""Arrays that print LLVM IR when NumPy code computes with them. Nothing here knows of threads, or loads LLVM."""
