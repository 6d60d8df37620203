{"cube_count": [1, 1, 1], "cube_dim": [32, 1, 1],
 "buffers": [{"type": "f32", "values": [1, 2, 3]}, {"type": "f32", "values": [10, 20, 30]}],
 "args": [{"u32": 3}, {"f32": 2}, {"buffer": 0}, {"buffer": 1}]}
