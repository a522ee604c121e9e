Â«û<R—ˇW
/photos/run/a.jpg	run/a.jpg*@abababababababababababababababababababababababababababababababab0:68052 1798904712754806232P"
 (8:
reviewer 1B2027-01-02T12:00:00+00:00