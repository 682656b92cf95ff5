from aecli.cli.commands.train import command_for

command = command_for("mlp")
