×áËŸ™_òh
$/tmp/golden/archive/site/removed.jpg*@43a02d3a83f430c301fa85528856f80b6b4bfb471f6fd4e31443729b04f114ec2Q ‘(dBfaceMD‹L?2 ð(€BpersonM\B?2£ û(°BpersonMôý?2 ;(€BpersonM/Ý>27 Ü( BpersonMö(œ>2oƒ €(€BpersonMƒÀŠ>2 K(€BpersonMÂu>:
reviewer 1B2027-01-07T20:45:00.652+00:00