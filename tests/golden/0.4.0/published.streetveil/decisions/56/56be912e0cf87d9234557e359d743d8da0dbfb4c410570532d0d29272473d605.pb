Gã…3Âb
/tmp/golden/photos/removed.jpg*@56be912e0cf87d9234557e359d743d8da0dbfb4c410570532d0d29272473d6052* w({BfaceM´0x?:
reviewer 1B2027-01-07T20:44:52.451+00:00