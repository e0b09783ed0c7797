"""A folder with a pipeline file, its copybooks and one log, for the tests of mappings and rules."""

from harness import write_yaml
from logbuilder import CicsLog, ImsLog


def copybook(entries):
    """Entries are separated by ". "."""
    return "".join(f"       {entry.rstrip('.')}.\n" for entry in entries.split(". "))


class Site:
    def __init__(self, ironwake, source_type, mappings, files):
        """`files` maps names to text; that of a .cpy goes through `copybook`."""
        self.ironwake, self.folder = ironwake, ironwake.cwd
        self.log = CicsLog() if source_type == "cics" else ImsLog()
        self.settings = {
            "name": "${NAME:-site}",
            "queue": "${QUEUE:-local:queue.db}",
            "source": {"type": source_type, "logs": "logs/*.log"},
            "target": "${TARGET:-sqlite:target.db}",
            "mappings": mappings,
        }
        for name, text in files.items():
            (self.folder / name).write_text(copybook(text) if name.endswith(".cpy") else text)

    def __call__(self, command, *arguments, **options):
        """Saves the pipeline and what has been logged, then runs the command on them."""
        write_yaml(self.folder / "pipeline.yaml", self.settings)
        self.log.write(self.folder / "logs/a.log")
        return self.ironwake(command, "pipeline.yaml", *arguments, **options)

    def run(self, **options):
        return self("run", "--once", **options)
