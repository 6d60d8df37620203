{"cube_count": [8, 8, 1], "buffers": [{"length": 65536}, {"length": 65536}], "scalars": {"height": 256, "width": 256}}
