use memchr::memmem;
use sysemu_linux::{Feature, Kernel, NotIntrospectable};

use crate::machine::Booted;

/// Reads the kernel as if its BTF had no `name`.
fn without(name: &str) -> Result<Kernel, NotIntrospectable> {
    let mut ram = Booted::shared().ram().to_vec();
    let starts: Vec<_> = memmem::find_iter(&ram, &format!("\0{name}\0")).collect();
    starts.into_iter().for_each(|start| ram[start + 1] = b'?');
    Kernel::find(&ram)
}

#[test]
fn all_of_a_distributions_kernel_is_read() {
    for booted in Booted::each() {
        assert_eq!(booted.kernel.gaps(), []);
        assert_eq!(booted.kernel.version(), booted.printed("@version")[0][0]);
    }
}

#[test]
fn a_structure_that_is_gone_is_named_with_what_needs_it() {
    let cases = [("swap_info_struct", Feature::Swap), ("pipe_buffer", Feature::Buffers), ("bd_disk", Feature::Disk)];
    for (name, feature) in cases {
        let kernel = without(name).unwrap();
        assert!(matches!(kernel.gaps(), [gap] if gap.feature == feature && gap.cause.contains(name)), "{name}");
    }
    assert_eq!(without("orc_entry").unwrap().gaps()[0].feature, Feature::KernelStacks);
    let refusal = without("vm_pgoff").unwrap_err().to_string();
    assert!(
        refusal.contains("vm_area_struct.vm_pgoff") && refusal.contains(Booted::shared().kernel.version()),
        "{refusal}"
    );
}
