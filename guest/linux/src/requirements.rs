//! The names that each reader looks up in a kernel, so that a missing one is a stated [`Gap`](crate::Gap).
//!
//! A name with a dot is a member of a structure, and any other a symbol or an enumerator. `|` separates the names that
//! different versions have. A reader that starts to use a name adds it here.

use sysemu_symbols::{Btf, SymbolTable};

use crate::gaps::Feature;

/// A feature, a function that shows the kernel to have the subsystem in question, and the names read there.
const REQUIREMENTS: [(Feature, Option<&str>, &str); 15] = [
    (
        Feature::Processes,
        None,
        "init_task current_task|pcpu_hot task_struct.tasks task_struct.pid task_struct.tgid task_struct.comm
         task_struct.flags task_struct.group_leader task_struct.real_parent task_struct.signal task_struct.thread_node
         task_struct.mm task_struct.stack task_struct.thread.fsbase task_struct.thread.gsbase signal_struct.thread_head
         pt_regs.ip pt_regs.cs pt_regs.sp pt_regs.flags mm_struct.pgd mm_struct.arg_start mm_struct.arg_end
         mm_struct.env_start mm_struct.env_end mm_struct.start_brk mm_struct.brk mm_struct.start_stack
         mm_struct.exe_file mm_struct.saved_auxv mm_struct.context.vdso vdso_image_64|vdso64_image vdso_image.data
         mm_struct.mm_mt.ma_root|mm_struct.mmap maple_range_64.slot|vm_area_struct.vm_next
         maple_arange_64.slot|vm_area_struct.vm_next vm_area_struct.vm_start vm_area_struct.vm_end
         vm_area_struct.vm_file vm_area_struct.vm_pgoff vm_area_struct.vm_flags file.f_path.dentry file.f_path.mnt
         file.f_mapping mount.mnt.mnt_root mount.mnt_parent mount.mnt_mountpoint mount.mnt_ns dentry.d_parent
         dentry.d_name.name inode.i_ino inode.i_size inode.i_mapping address_space.host address_space.nrpages
         address_space.i_pages.xa_head xa_node.shift xa_node.slots page.index|page.__folio_index",
    ),
    (
        Feature::Pages,
        None,
        "page.flags page.compound_head|page.compound_info page._refcount page._mapcount page.mapping PG_reserved
         PG_slab|PGTY_slab PG_slab|page.page_type node_data|contig_page_data pglist_data.node_zones zone.present_pages
         zone.free_area free_area.free_list zone.per_cpu_pageset|zone.pageset per_cpu_pages.lists inode.i_mode
         inode.i_nlink",
    ),
    (
        Feature::FileNames,
        None,
        "inode.i_dentry inode.i_sb dentry.d_u.d_alias|dentry.d_alias super_block.s_mounts
         mount.mnt_instance|mount.mnt_next_for_sb",
    ),
    (
        Feature::Buffers,
        None,
        "task_struct.files task_struct.task_frag.page files_struct.fdt fdtable.fd fdtable.max_fds file.private_data
         file.f_inode file.f_op fpu.fpstate|fpu.state inode.i_pipe pipe_inode_info.bufs pipe_inode_info.ring_size
         pipe_inode_info.tmp_page|pipe_inode_info.prealloc.pages pipe_buffer.ops pipe_buffer.page",
    ),
    (
        Feature::Buffers,
        Some("sock_alloc"),
        "socket.sk sock.sk_receive_queue sock.sk_write_queue sock.sk_frag.page sk_buff.next sk_buff.head sk_buff.end
         skb_shared_info.frags skb_shared_info.nr_frags skb_frag.netmem|bio_vec.bv_page",
    ),
    (
        Feature::Buffers,
        Some("tty_register_driver"),
        "tty_drivers tty_fops n_tty_ops tty_driver.tty_drivers tty_driver.num tty_driver.ttys tty_driver.ports
         tty_file_private.tty tty_struct.name tty_struct.link tty_struct.write_buf tty_struct.write_cnt
         tty_struct.ldisc tty_struct.disc_data tty_struct.driver_data tty_struct.port tty_port.xmit_buf
         tty_port.buf.head tty_port.buf.free tty_buffer.next tty_buffer.free tty_buffer.size tty_buffer.data
         n_tty_data.read_buf",
    ),
    (
        Feature::Buffers,
        Some("security_socket_sendmsg"),
        "msghdr.msg_name msghdr.msg_iter iov_iter.iter_type|iov_iter.type iov_iter.iov_offset iov_iter.count iov_iter.kvec
         iov_iter.bvec iov_iter.nr_segs ITER_BVEC kvec.iov_base kvec.iov_len bio_vec.bv_page bio_vec.bv_offset
         bio_vec.bv_len sock.__sk_common.skc_family tty_driver.type",
    ),
    (
        Feature::Buffers,
        Some("key_alloc"),
        "key_serial_tree rb_root.rb_node rb_node.rb_left rb_node.rb_right key.serial_node key.flags key.usage key.type
         key.payload.rcu_data0 key_type.name user_key_payload.datalen user_key_payload.data",
    ),
    (Feature::Buffers, Some("vc_allocate"), "vc_cons vc.d vc_data.vc_screenbuf vc_data.vc_screenbuf_size"),
    (
        Feature::Buffers,
        Some("input_register_device"),
        "input_dev_list input_dev.node input_dev.max_vals input_dev.vals input_dev.event",
    ),
    (
        Feature::SlabObjects,
        None,
        "slab.slab_cache|page.slab_cache slab.freelist|page.freelist kmem_cache.name kmem_cache.size
         kmem_cache.offset kmem_cache.refcount kmem_cache_cpu.freelist|slub_percpu_sheaves.main
         kmem_cache.cpu_slab|kmem_cache.cpu_sheaves kmem_cache_cpu.freelist|slab_sheaf.objects
         kmem_cache_cpu.freelist|kmem_cache_node.barn|kmem_cache_per_node_ptrs.barn",
    ),
    (
        Feature::Swap,
        Some("si_swapinfo"),
        "swap_info swap_info_struct.max swap_info_struct.swap_map|swap_cluster_info.table
         swapper_spaces|swap_cluster_info.table page.private",
    ),
    (
        Feature::Swap,
        Some("shmem_evict_inode"),
        "shmem_swaplist shmem_inode_info.swaplist shmem_inode_info.vfs_inode shmem_inode_info.swapped",
    ),
    (
        Feature::Disk,
        Some("submit_bio"),
        "blockdev_superblock super_blocks super_block.s_inodes super_block.s_list super_block.s_bdev
         super_block.s_root inode.i_sb_list bdev_inode.bdev bdev_inode.vfs_inode block_device.bd_disk gendisk.part0
         block_device.bd_start_sect|hd_struct.start_sect",
    ),
    (
        Feature::KernelStacks,
        Some("load_module"),
        "modules module.list module.name module.core_layout|module.mem module.kallsyms mod_kallsyms.symtab",
    ),
];

/// Each feature that cannot be read, with the first name that it lacks.
pub fn unmet(symbols: &SymbolTable, btf: &Btf) -> Vec<(Feature, String)> {
    let member = |structure: &str, path: &str| {
        path.split('.').try_fold(btf.structure(structure)?, |parent, name| Some(btf.field(parent, name)?.type_id))
    };
    let exists = |name: &str| match name.split_once('.') {
        Some((structure, path)) => member(structure, path).is_some(),
        None => symbols.get(name).is_some() || btf.constant(name).is_some(),
    };
    let mut unmet: Vec<_> = REQUIREMENTS
        .into_iter()
        .filter(|(_, subsystem, _)| subsystem.is_none_or(|function| symbols.get(function).is_some()))
        .filter_map(|(feature, _, names)| {
            let missing = names.split_whitespace().find(|choices| !choices.split('|').any(exists))?;
            Some((feature, missing.replace('|', " or ")))
        })
        .collect();
    unmet.dedup_by_key(|(feature, _)| *feature);
    unmet
}
