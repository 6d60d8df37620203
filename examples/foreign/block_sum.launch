{"cube_count": [1, 1, 1], "cube_dim": [128, 1, 1],
 "buffers": [{"values": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}, {"length": 1}],
 "args": [{"buffer": 0}, {"buffer": 1}, {"i32": 10}]}
