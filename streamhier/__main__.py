from streamhier.cli.main import run

run()
