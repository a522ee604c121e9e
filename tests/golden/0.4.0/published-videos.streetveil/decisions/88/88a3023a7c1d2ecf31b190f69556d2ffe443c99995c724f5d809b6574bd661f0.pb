X«>"PÃa
/tmp/golden/videos/clip.mp4*@88a3023a7c1d2ecf31b190f69556d2ffe443c99995c724f5d809b6574bd661f0H"px ò(ò8BplateX`2 & p(~BfaceMlXy?QÌ“¡ß#0ä`:
reviewer 1B2027-01-07T20:44:55.867+00:00