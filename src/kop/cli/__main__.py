"""Starts `kop-broker`. Signals are caught before anything slow is imported."""

from kop.cli.signals import StopSignal


def main() -> None:
    stop = StopSignal()
    from kop.cli.broker import command

    command.main(prog_name="kop-broker", obj=stop)


if __name__ == "__main__":
    main()
