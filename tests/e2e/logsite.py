"""A pipeline over a one-segment IMS database or one KSDS, with rows of a key and a value, for the tests of logs."""

from harness import write_yaml
from logbuilder import text

COPYBOOK = "       01 ITEM.\n         05 ITEM-KEY PIC X(4).\n         05 ITEM-VALUE PIC X(4).\n"
DBD = """\
         DBD   NAME={name},ACCESS=HDAM,EXIT=(*,LOG,KEY,DATA)
         SEGM  NAME=ITEM,PARENT=0,BYTES=8
         FIELD NAME=(ITEMKEY,SEQ,U),START=1,BYTES=4
         DBDGEN
         END
"""


def write_pipeline(folder, source, database="SHOP", name="${NAME}"):
    """Its one table is named after the database, in lower case."""
    (folder / "item.cpy").write_text(COPYBOOK)
    (folder / f"{database}.dbd").write_text(DBD.format(name=database))
    vsam = {"dataset": database, "key": ["ITEM-KEY"]}
    mapping = vsam if source["type"] == "cics" else {"dbd": f"{database}.dbd", "segment": "ITEM"}
    settings = {
        "name": name,
        "queue": "${QUEUE}",
        "target": "${TARGET}",
        "source": {"logs": ["logs/*.log"], **source},
        "mappings": {database.lower(): {"copybook": "item.cpy", **mapping}},
    }
    return write_yaml(folder / f"{database}.yaml", settings)


def item(key):
    return text(key, 4) + text("new", 4)


def insert(unit, key, database="SHOP"):
    unit.insert(f"{database}/ITEM", text(key, 4), item(key))
    return unit


def keys(target, table="shop"):
    return sorted(row["item_key"] for row in target.rows(table))
