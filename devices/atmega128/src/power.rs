//! Sleep modes (datasheet, "Power Management and Sleep Modes").

use serde::{Deserialize, Serialize};

use crate::fuses::Fuses;
use crate::vector;

/// Whether the CPU has a clock.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cpu {
    #[default]
    Running,
    /// It goes to sleep when the current instruction ends.
    Dozing {
        interrupts: bool,
    },
    /// It stops for so many cycles when the current instruction ends.
    Stalling {
        cycles: u64,
    },
    /// Without `interrupts`, only the watchdog ends this.
    Asleep {
        mode: SleepMode,
        interrupts: bool,
    },
    /// The oscillator is starting.
    Waking {
        until: u64,
    },
    Stalled {
        until: u64,
    },
    /// The chip has no supply.
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SleepMode {
    Idle,
    AdcNoiseReduction,
    PowerDown,
    PowerSave,
    Standby,
    ExtendedStandby,
}

impl SleepMode {
    /// The mode that `sleep` enters, or `None` if SE is clear. The two reserved codes give idle.
    pub(crate) fn from_mcucr(mcucr: u8) -> Option<Self> {
        // SM2 is bit 2, below SM1 and SM0.
        let mode = match mcucr & 4 | mcucr >> 3 & 3 {
            1 => Self::AdcNoiseReduction,
            2 => Self::PowerDown,
            3 => Self::PowerSave,
            6 => Self::Standby,
            7 => Self::ExtendedStandby,
            _ => Self::Idle,
        };
        (mcucr & 0x20 != 0).then_some(mode)
    }

    /// One bit for each vector that can end this mode.
    pub(crate) fn wake_sources(self) -> u64 {
        const ALWAYS: u64 = 0xff << vector::INT0 | 1 << vector::TWI;
        const TIMER0: u64 = 1 << vector::TIMER0_COMP | 1 << vector::TIMER0_OVF;
        const NOISE_REDUCTION: u64 = 1 << vector::ADC | 1 << vector::EE_READY | 1 << vector::SPM_READY;
        match self {
            Self::Idle => u64::MAX,
            Self::AdcNoiseReduction => ALWAYS | TIMER0 | NOISE_REDUCTION,
            Self::PowerSave | Self::ExtendedStandby => ALWAYS | TIMER0,
            Self::PowerDown | Self::Standby => ALWAYS,
        }
    }

    /// From the interrupt until the clocks run again.
    pub(crate) fn start_up_cycles(self, fuses: Fuses) -> u64 {
        match self {
            Self::Idle | Self::AdcNoiseReduction => 0,
            Self::Standby | Self::ExtendedStandby => 6,
            Self::PowerDown | Self::PowerSave => fuses.start_up_cycles(),
        }
    }
}
