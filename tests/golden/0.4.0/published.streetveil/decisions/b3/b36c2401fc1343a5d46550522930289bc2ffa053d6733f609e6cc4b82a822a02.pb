J¿O„ûØ¾c
/tmp/golden/photos/released.jpg*@b36c2401fc1343a5d46550522930289bc2ffa053d6733f609e6cc4b82a822a022+ w({BfaceM´0x?:
reviewer 1B2027-01-07T20:44:52.446+00:00