"""Prints an ABI without the members that its structs have gained at their ends: cut_structs.py NOW RELEASED

Only a struct that begins with its own size may grow. libabigail's own rule for that would also hide every
other change to the struct.
"""

import sys
from xml.etree import ElementTree

now, released = (ElementTree.parse(path) for path in sys.argv[1:])
for old in released.iter("class-decl"):
    members = old.findall("data-member/var-decl")
    if members and members[0].get("name") == "size":
        for new in now.iterfind(f".//class-decl[@name='{old.get('name')}'][data-member]"):
            del new[len(members) :]
            new.set("size-in-bits", old.get("size-in-bits"))
print(ElementTree.tostring(now.getroot(), encoding="unicode").replace('"', "'"))
