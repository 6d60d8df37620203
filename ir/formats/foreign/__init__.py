"""The forms `ptx` and `cuda`. They never become IR: NVIDIA's tools verify them, and we read what a launch needs."""
