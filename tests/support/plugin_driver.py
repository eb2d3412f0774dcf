"""A sandbox that runs the steps of tests/support/plugin.py."""

from types import SimpleNamespace

from tests.support.driver import SandboxDriver, generate_name


class PluginSandboxDriver(SandboxDriver):
    def __init__(self, sandbox, log_directory):
        super().__init__(sandbox)
        self.log_directory = log_directory
        self.database.execute("CREATE TABLE marks (id text, label text, process int)")

    def submit_job(self, **request):
        return self.client.submit("job", request, key=generate_name())

    def create_gate(self):
        """Return a `path` that a step can wait for, and `open`, which creates the file."""
        path = self.log_directory / generate_name("gate")
        return SimpleNamespace(path=str(path), open=path.touch)

    def read_log_lines(self, name):
        path = self.log_directory / name
        return path.read_text().splitlines() if path.exists() else []

    def list_called_steps(self, operation):
        """Return the labels of the steps that were called, whether or not they committed."""
        return [line.split()[0] for line in self.read_log_lines(operation.id)]

    def list_marks(self, operation):
        query = "SELECT label, process FROM marks WHERE id = %(id)s ORDER BY label"
        return [tuple(row) for row in self.database.fetch_rows(query, id=operation.id)]
