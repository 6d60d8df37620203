"""Parts of real models, which Burn runs on the simulator."""
