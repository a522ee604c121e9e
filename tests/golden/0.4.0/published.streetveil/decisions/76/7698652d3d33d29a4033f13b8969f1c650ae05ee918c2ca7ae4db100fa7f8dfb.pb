ËÚ\/gö’«`
/tmp/golden/photos/added.jpg*@7698652d3d33d29a4033f13b8969f1c650ae05ee918c2ca7ae4db100fa7f8dfb"px ˜(˜8Bplate2* w({BfaceM´0x?:
reviewer 1B2027-01-07T20:44:52.413+00:00