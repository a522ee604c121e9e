£ÂÅÒ¾Òb
/tmp/golden/photos/dropped.jpg*@d3787a9764d538404b4c18ef18ada5602fd8fb1801e147d4bc77d806d2aa9e83*+ v({BfaceM´0x?:
reviewer 1B2027-01-07T20:44:52.440+00:00